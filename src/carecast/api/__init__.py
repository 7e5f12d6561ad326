"""The public Python calls: read the input, then call the layers below."""
