import numpy as np
import torch

from app.engine.worker.head import project


def test_the_allowed_logits_are_those_of_the_whole_projection():
    torch.manual_seed(0)
    hidden, weight, bias = torch.randn(4, 8), torch.randn(70, 8), torch.randn(70)
    allowed = {0: [3, 69], 2: [31, 32]}
    masks = {
        row: np.packbits(np.isin(np.arange(96), tokens), bitorder="little").view(np.int32)
        for row, tokens in allowed.items()
    }
    whole_rows = []

    def whole(rows, *parameters):
        whole_rows.append(len(rows))
        return torch.nn.functional.linear(rows, *parameters)

    logits = project(whole, masks, hidden, weight, bias)
    assert whole_rows == [2]
    expected = whole(hidden, weight, bias)
    for row in range(4):
        tokens = allowed.get(row, list(range(70)))
        torch.testing.assert_close(logits[row, tokens], expected[row, tokens])
