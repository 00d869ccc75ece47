"""XLA's side of the benchmark: answers one line of JSON with another. Times are in seconds."""

import json
import sys
import time

import jax
import numpy as np

from workloads import FUNCTIONS

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


class Peer:
    def version(self):
        return jax.lib.__version__

    def load(self, function, dtype, shapes, paths):
        """Makes seeded inputs, and writes them where the other side will read them."""
        random = np.random.default_rng(0)
        inputs = [random.standard_normal(shape).astype(dtype) for shape in shapes]
        for array, path in zip(inputs, paths):
            array.tofile(path)
        self.inputs = [jax.device_put(array) for array in inputs]
        self.function = FUNCTIONS[function]

    def compile(self):
        jax.clear_caches()
        lowered = jax.jit(self.function).lower(*self.inputs)
        start = time.perf_counter()
        self.compiled = lowered.compile()
        return time.perf_counter() - start

    def run(self, calls):
        start = time.perf_counter()
        for _ in range(calls):
            results = self.compiled(*self.inputs)
            (results[0] if isinstance(results, tuple) else results).block_until_ready()
            del results  # Lets the next call reuse the memory while it is still cached.
        return (time.perf_counter() - start) / calls

    def difference(self, paths):
        """The largest difference from the other side's results, relative to each one's size."""
        differences = []
        for ours, path in zip(jax.tree.leaves(self.compiled(*self.inputs)), paths, strict=True):
            ours = np.asarray(ours)
            theirs = np.fromfile(path, ours.dtype).reshape(ours.shape)
            scale = np.abs(ours) + np.median(np.abs(ours))
            differences.append(np.nan_to_num(np.abs(ours - theirs) / scale, nan=1.0).max())
        return float(max(differences))


if __name__ == "__main__":
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, method)(*arguments)), flush=True)
