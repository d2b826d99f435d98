"""Run benchmarks by name, on data that they generate: run.py [NAME...]. Keep the machine otherwise idle."""

import contextlib
import sys
import tempfile

import objects
import review
from growth import batches, collections, depth, gigapixel, large, light, matrix, scaling
from kinds import kinds
from rivals import cuts, learning, volumes
from sampler import ends, mixing, sampler, sharing

USUAL = [cuts, scaling, depth, sampler, mixing, ends, sharing, collections, batches, learning, large, volumes, kinds]
USUAL += [light, *objects.BENCHMARKS, *review.BENCHMARKS]
BY_NAME = {benchmark.__name__: benchmark for benchmark in (*USUAL, gigapixel, matrix)}

if unknown := set(sys.argv[1:]) - set(BY_NAME):
    sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BY_NAME)}")
for benchmark in [BY_NAME[name] for name in sys.argv[1:]] or USUAL:
    print(f"{benchmark.__name__}: {benchmark.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        benchmark()
