"""Sphinx's settings for the website, which tools/book.py builds."""

project = html_title = "NeRF in JAX"
author = "the contributors to NeRF in JAX"
root_doc = "README"

# MathJax comes from a package, and not from a CDN, so that equations show with no network.
extensions = ["myst_nb", "sphinx-mathjax-offline"]
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
nb_execution_mode = "off"

html_theme = "sphinx_book_theme"
html_theme_options = {
    "home_page_in_toc": True,
    "navbar_persistent": [],
    "use_download_button": False,
}
html_static_path, html_css_files = ["static"], ["book.css"]
html_show_copyright = html_copy_source = html_use_index = False
html_show_search_summary = False  # it fetches each page, which a browser forbids for files on disk
