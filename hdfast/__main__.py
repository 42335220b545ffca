from hdfast.cli import run

run()
