"""Topics: what LDA and TPME share, and LDA itself."""
