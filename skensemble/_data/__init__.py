"""The input layer: what users pass, turned into checked, ordered and binned rows."""
