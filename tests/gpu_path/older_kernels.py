"""The only CPU build of vLLM's kernels is 0.32's, whose scans cannot save a state on their way.

A later release asks for such states, and gets each here from a scan that stops at it.
"""

from itertools import pairwise

import torch
import torch._inductor.decomposition  # It lists all operators, and would fail on the stand-ins.


def adapt():
    torch.ops._C.chunk_gated_delta_rule_cpu = _gated_delta(torch.ops._C.chunk_gated_delta_rule_cpu)
    torch.ops._C.mamba_chunk_scan_fwd_cpu = _mamba2(torch.ops._C.mamba_chunk_scan_fwd_cpu)


def _gated_delta(kernel):
    def scan(*args):
        *args, offsets, slots = args
        states, _, starts, *flags, rows, eps = args[5:]
        for at, offset in enumerate([] if offsets is None else offsets.tolist()):
            if offset and slots[at]:
                states[slots[at]] = states[rows[at]]
                part = (x[:, starts[at] : starts[at] + offset].contiguous() for x in args[:5])
                slot = slots[at : at + 1].to(rows.dtype)
                kernel(*part, states, True, starts.new_tensor([0, offset]), *flags, slot, eps)
        return kernel(*args)

    return scan


def _mamba2(kernel):
    def scan(out, states, x, dt, A, B, C, D, z, starts, chunk_states, chunk_starts):
        if chunk_states is None:
            return kernel(out, states, x, dt, A, B, C, D, z, starts)
        for chunk, (start, end) in enumerate(pairwise(chunk_starts.tolist())):
            row, part = int((starts <= start).sum()) - 1, slice(start, end)
            whole, gate = starts.new_tensor([0, end - start]), None if z is None else z[part]
            state = states[row : row + 1]
            kernel(out[part], state, x[part], dt[part], A, B[part], C[part], D, gate, whole)
            chunk_states[chunk] = state[0]
        return None

    return scan
