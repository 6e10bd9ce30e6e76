import runpy

runpy.run_module("benchmarks.drain", run_name="__main__")
