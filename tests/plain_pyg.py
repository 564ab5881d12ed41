"""The published networks in plain PyTorch Geometric: the tests' truth, the benchmarks' baseline."""

import torch
from torch import nn
from torch_geometric.nn import EdgeConv, TAGConv, global_max_pool


def edge_function(n_in, n):
    layers = []
    for width in (2 * n_in, n, n):
        layers += [nn.Linear(width, n, bias=False), nn.BatchNorm1d(n, momentum=0.1), nn.SiLU()]
    return nn.Sequential(*layers)


class Residual(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.f = nn.Sequential(
            nn.Linear(n, n, bias=False),
            nn.SiLU(),
            nn.BatchNorm1d(n),
            nn.Linear(n, n, bias=False),
            nn.SiLU(),
            nn.BatchNorm1d(n),
        )

    def forward(self, x):
        return nn.functional.silu(x + self.f(x))


class PlainNetwork(nn.Module):
    def __init__(self, kind, n, n_telescopes):
        super().__init__()
        widths = [3] + [n] * 5
        if kind == "tagconv":
            self.tower = nn.ModuleList(TAGConv(width, n, K=2) for width in widths)
        else:
            self.tower = nn.ModuleList(EdgeConv(edge_function(w, n), aggr="mean") for w in widths)
        self.activation = nn.ReLU() if kind == "tagconv" else nn.SiLU()
        self.n_joined = 6 * n * n_telescopes
        self.head = nn.Sequential(
            nn.BatchNorm1d(self.n_joined),
            nn.Dropout(0.5),
            nn.Linear(self.n_joined, n),
            Residual(n),
            nn.Dropout(0.5),
            Residual(n),
            nn.Dropout(0.5),
            nn.Linear(n, 2),
        )

    def forward(self, batch):
        """The two classes' logits, for a batch with each event's graphs in telescope order."""
        x, outputs = batch.x, []
        for layer in self.tower:
            x = self.activation(layer(x, batch.edge_index))
            outputs.append(x)
        pooled = global_max_pool(torch.cat(outputs, dim=1), batch.batch)
        return self.head(pooled.reshape(-1, self.n_joined))


def corresponding(plain, ours):
    """Each of our parameters and buffers, with the plain tensors that it holds side by side."""
    modules = [(ours.body, plain.head[:-1]), (ours.heads["particle_type"], plain.head[-1])]
    pairs = []
    for mine, theirs in zip(ours.tower, plain.tower):
        if isinstance(theirs, TAGConv):
            pairs += [
                (mine.weight, [lin.weight for lin in theirs.lins]),
                (mine.bias, [theirs.bias]),
            ]
        else:
            modules += [*zip(mine.linears, theirs.nn[0::3]), *zip(mine.norms, theirs.nn[1::3])]
    for mine, theirs in modules:
        tensors = (module.state_dict(keep_vars=True).values() for module in (mine, theirs))
        pairs += [(a, [b]) for a, b in zip(*tensors, strict=True) if a.ndim]
    return pairs


def plain_copy(ours, kind, n_telescopes):
    """A plain network with our weights."""
    plain = PlainNetwork(kind, ours.heads["particle_type"].in_features, n_telescopes)
    with torch.no_grad():
        for mine, parts in corresponding(plain, ours):
            for part, values in zip(parts, mine.chunk(len(parts), dim=-1)):
                part.copy_(values)
    return plain
