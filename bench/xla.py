"""XLA's side of the benchmark: answers one line of JSON with another. Times are in seconds."""

import json
import sys
import time
from pathlib import Path

import jax
import numpy as np

import kernels
import programs

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

TOLERANCES = {"float64": 1e-10, "complex128": 1e-10}
USUAL_TOLERANCE = 2e-3


def write(folder, contents):
    for index, content in enumerate(contents):
        Path(folder, str(index)).write_bytes(content)


def read(folder, likes, first=0):
    paths = (Path(folder, str(index)) for index in range(first, first + len(likes)))
    return [np.fromfile(path, x.dtype).reshape(x.shape) for path, x in zip(paths, likes)]


class Peer:
    def version(self):
        return jax.lib.__version__

    def programs(self):
        return list(programs.PROGRAMS)

    def load_kernel(self, folder, name, inputs):
        """Makes seeded inputs, and writes them where the other side will read them."""
        random = np.random.default_rng(0)
        arrays = [kernels.random_input(random, *spec) for spec in inputs]
        write(folder, [array.tobytes() for array in arrays])
        self.load_function(kernels.FUNCTIONS[name], arrays, kernels.INVARIANTS.get(name))

    def load_program(self, folder, name):
        """Writes a program's StableHLO, and then its inputs."""
        function, make_inputs = programs.PROGRAMS[name]
        arrays = make_inputs(np.random.default_rng(0))
        self.load_function(function, arrays, None)
        write(folder, [self.lower().as_text().encode(), *(array.tobytes() for array in arrays)])

    def load_function(self, function, arrays, invariant):
        self.inputs, self.invariant = jax.device_put(arrays), invariant
        self.lower = lambda: jax.jit(function, keep_unused=True).lower(*self.inputs)

    def load_export(self, folder):
        """Reads what Rexla exported, and then its inputs."""
        exported = jax.export.deserialize(bytearray(Path(folder, "0").read_bytes()))
        self.load_function(exported.call, read(folder, exported.in_avals, 1), None)

    def compile(self):
        jax.clear_caches()
        lowered = self.lower()
        start = time.perf_counter()
        self.compiled = lowered.compile()
        return time.perf_counter() - start

    def run(self, calls):
        start = time.perf_counter()
        for _ in range(calls):
            results = self.compiled(*self.inputs)
            (results[0] if isinstance(results, tuple | list) else results).block_until_ready()
            del results  # Lets the next call reuse the memory while it is still cached.
        return (time.perf_counter() - start) / calls

    def disagreement(self, folder):
        """Says how the other side's results differ by more than rounding, if they do."""
        ours = [np.asarray(leaf) for leaf in jax.tree.leaves(self.compiled(*self.inputs))]
        sides = [ours, read(folder, ours)]
        if self.invariant:
            sides = [self.invariant(*side) for side in sides]
        for index, (ours, theirs) in enumerate(zip(*sides, strict=True)):
            tolerance = TOLERANCES.get(ours.dtype.name, USUAL_TOLERANCE)
            if ours.dtype.kind in "biu":
                # Rounding may break a near tie the other way.
                difference = np.mean(ours != theirs)
            else:
                ours, theirs = (
                    x.astype(np.result_type(x.dtype, np.float32)) for x in (ours, theirs)
                )
                scale = np.abs(ours) + np.mean(np.abs(ours)) + 1e-5
                difference = np.nan_to_num(np.abs(ours - theirs) / scale, nan=1.0).max()
            if difference > tolerance:
                return f"result {index} differs by {difference}"
        return None


if __name__ == "__main__":
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, method)(*arguments)), flush=True)
