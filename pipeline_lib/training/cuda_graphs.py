"""CUDA graphs: a step's hundreds of small launches become one."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from pipeline_lib.training.batches import Sizes

Step = Callable[[Tensor, Sizes], None]
# Libraries and the optimiser set themselves up in a shape's first steps, which cannot be recorded.
WARM_UP_STEPS = 2


class CudaGraphStep:
    """Runs one step again and again. Its results must go into tensors that were there before."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.memory = torch.cuda.graph_pool_handle()
        self.seen: dict[Sizes, int] = {}
        self.graphs: dict[Sizes, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self.recording = True

    def __call__(self, step: Step, rows: Tensor, sizes: Sizes) -> None:
        shape = (len(rows), *sizes)
        self.seen[shape] = self.seen.get(shape, 0) + 1
        if self.recording and self.seen[shape] == WARM_UP_STEPS + 1:
            self._record(step, rows.clone(), sizes)
        if shape in self.graphs:
            graph, its_rows = self.graphs[shape]
            its_rows.copy_(rows)
            graph.replay()
            return
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step(rows, sizes)
        torch.cuda.current_stream().wait_stream(self.stream)

    def _record(self, step: Step, rows: Tensor, sizes: Sizes) -> None:
        """Recording runs nothing, so no step is taken twice."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[rows.device.index]
        random_state = generator.clone_state()
        try:
            # The outer block puts the stream back, which a failed recording does not.
            with torch.cuda.stream(self.stream), torch.cuda.graph(graph, self.memory, self.stream):
                step(rows, sizes)
        except RuntimeError as error:
            self.recording = False
            # The failure may have freed memory that earlier graphs share, and it leaves the
            # generator waiting for the recording's end.
            self.graphs.clear()
            generator.graphsafe_set_state(random_state)
            warnings.warn(f"Training goes on without CUDA graphs: {error}", stacklevel=1)
        else:
            self.graphs[(len(rows), *sizes)] = graph, rows
