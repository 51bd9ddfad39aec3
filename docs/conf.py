"""`make docs` builds the manual with Sphinx. Any warning or dead link fails it."""

from conformal_ros import __version__ as release  # noqa: F401

project, html_theme, html_show_copyright = "conformal_ros", "furo", False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
myst_heading_anchors = 3
default_role = "code"
napoleon_use_ivar = True
autodoc_member_order, autodoc_typehints = "bysource", "none"
