"""XLA's side of the benchmark: answers one line of JSON with another. Times are in seconds."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jax
import numpy as np

import agreement
import kernels
import programs
import sweep
from sweep.family import Invariant

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def write(folder: str, contents: Iterable[bytes]) -> None:
    for index, content in enumerate(contents):
        Path(folder, str(index)).write_bytes(content)


def read(
    folder: str, likes: Sequence[np.ndarray | jax.core.ShapedArray], first: int = 0
) -> list[np.ndarray]:
    paths = (Path(folder, str(index)) for index in range(first, first + len(likes)))
    return [np.fromfile(path, x.dtype).reshape(x.shape) for path, x in zip(paths, likes)]


class Peer:
    def version(self) -> str:
        return jax.lib.__version__

    def programs(self) -> list[str]:
        return list(programs.PROGRAMS)

    def families(self) -> list[tuple[str, str, str]]:
        return [(family.name, family.group, family.field) for family in sweep.FAMILIES.values()]

    def load_kernel(self, folder: str, name: str, inputs: list[list]) -> None:
        """Makes seeded inputs, and writes them where the other side will read them."""
        random = np.random.default_rng(0)
        arrays = [kernels.random_input(random, *spec) for spec in inputs]
        write(folder, [array.tobytes() for array in arrays])
        self.load_function(kernels.FUNCTIONS[name], arrays, kernels.INVARIANTS.get(name))

    def load_program(self, folder: str, name: str) -> None:
        """Writes a program's StableHLO, and then its inputs."""
        function, make_inputs = programs.PROGRAMS[name]
        self.load_function(function, make_inputs(np.random.default_rng(0)))
        write(folder, self.module_and_inputs())

    def load_family(self, folder: str, name: str, seed: int) -> str:
        """The same for the program that a seed draws from a family. Says what was drawn."""
        program, description = sweep.FAMILIES[name].draw(seed)
        tolerance = agreement.SWEEP_WITH_TIES if program.ties else agreement.SWEEP
        self.load_function(
            program.function, program.inputs, program.invariant, tolerance, program.needs_x64()
        )
        write(folder, self.module_and_inputs())
        return description

    def load_export(self, folder: str) -> None:
        """Reads what Rexla exported, and then its inputs."""
        exported = jax.export.deserialize(bytearray(Path(folder, "0").read_bytes()))
        self.load_function(exported.call, read(folder, exported.in_avals, 1))

    def load_function(
        self,
        function: Callable[..., object],
        arrays: Sequence[np.ndarray],
        invariant: Invariant | None = None,
        tolerance: agreement.Tolerance = agreement.FIXED,
        x64: bool = True,
    ) -> None:
        self.function, self.inputs, self.x64 = function, jax.device_put(arrays), x64
        self.invariant, self.tolerance = invariant, tolerance

    def lower(self) -> jax.stages.Lowered:
        with jax.enable_x64(self.x64):
            return jax.jit(self.function, keep_unused=True).lower(*self.inputs)

    def module_and_inputs(self) -> list[bytes]:
        return [self.lower().as_text().encode(), *(x.tobytes() for x in self.inputs)]

    def compile(self) -> float:
        jax.clear_caches()
        lowered = self.lower()
        start = time.perf_counter()
        self.compiled = lowered.compile()
        return time.perf_counter() - start

    def run(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            results = self.compiled(*self.inputs)
            (results[0] if isinstance(results, tuple | list) else results).block_until_ready()
            del results  # Lets the next call reuse the memory while it is still cached.
        return (time.perf_counter() - start) / calls

    def results(self) -> list[np.ndarray]:
        return [np.asarray(leaf) for leaf in jax.tree.leaves(self.compiled(*self.inputs))]

    def disagreement(self, folder: str) -> str | None:
        """Says how the other side's results differ by more than rounding, if they do."""
        ours = self.results()
        sides = [ours, read(folder, ours)]
        if self.invariant:
            sides = [self.invariant(*side) for side in sides]
        return agreement.disagreement(*sides, self.tolerance)

    def keep(self, stem: str) -> None:
        """Saves the program, its inputs and XLA's results, to be run again without JAX."""
        module, *inputs = self.module_and_inputs()
        Path(f"{stem}.mlir").write_bytes(module)
        for index, data in enumerate(inputs):
            Path(f"{stem}.in{index}.bin").write_bytes(data)
        for index, result in enumerate(self.results()):
            result.tofile(f"{stem}.out{index}.bin")


if __name__ == "__main__":
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, method)(*arguments)), flush=True)
