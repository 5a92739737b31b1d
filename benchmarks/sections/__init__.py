"""One file a section. Each has `run(bench)`, which yields blocks of Markdown."""
