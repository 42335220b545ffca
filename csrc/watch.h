/* Asking, now and then, whether to stop. */
#include "interface.h"

/* In operations: some tens of milliseconds. */
#define WATCHED_WORK (1 << 24)

static inline bool must_stop(hd_watch *watch, size_t work) {
    if ((watch->work += work) < WATCHED_WORK) return false;
    watch->work = 0;
    return watch->stopped(watch->context);
}
