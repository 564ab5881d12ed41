"""From images to graphs: cleaning, selection, nodes, edges and features. Needs no ctapipe."""
