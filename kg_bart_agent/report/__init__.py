"""`kg-bart report`: the paper's tables and figures, for any model."""
