/* The smallest extension in plain C: rising.log_rising(a, n) is log Gamma(a + n) / Gamma(a). */
#include <Python.h>
#include <hdfast.h>

static PyObject *log_rising(PyObject *module, PyObject *arguments) {
    double a, n;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "dd", &a, &n)) return NULL;
    return PyFloat_FromDouble(hdfast_log_rising_sum(&a, &n, 1));
}

static PyMethodDef methods[] = {{"log_rising", log_rising, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rising", .m_methods = methods};

PyMODINIT_FUNC PyInit_rising(void) {
    return import_hdfast() < 0 ? NULL : PyModule_Create(&definition);
}
