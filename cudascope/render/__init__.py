"""Rich tables, charts and snippets that the TUI and the commands both show.

The subpackages mirror `actions/`. For example, `render/launch/` draws the results of
`actions/launch/`.
"""
