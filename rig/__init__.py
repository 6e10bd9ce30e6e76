"""What the tests, the demo and the benchmarks stand on: real brokers and daemons, and faults on demand.

Everything listens on loopback, and every process dies with the one that started it. Not part of the wheel.
"""
