"""The styles of graph, by the name that a network gives as its ``graph_style``."""

from .knn import KnnGraphBuilder
from .lattice import LatticeGraphBuilder

BUILDERS: dict[str, type[KnnGraphBuilder | LatticeGraphBuilder]] = {
    builder.style: builder for builder in (KnnGraphBuilder, LatticeGraphBuilder)
}
