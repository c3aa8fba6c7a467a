"""Results as a document of tables and figures, and its formats: HTML, Markdown, LaTeX and terminal text."""
