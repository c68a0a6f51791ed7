"""The kd-tree of rows and cached statistics that both models share."""
