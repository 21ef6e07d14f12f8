"""Sphinx's settings for the website, which tools/book.py builds."""

project = html_title = "NeRF in JAX"
author = "the contributors to NeRF in JAX"

# MathJax comes from a package, and not from a CDN, so that equations show with no network.
extensions = ["myst_nb", "sphinx-mathjax-offline", "book.equations", "book.search"]
myst_enable_extensions = ["dollarmath", "attrs_inline", "colon_fence"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
nb_execution_mode = "off"

html_theme = "sphinx_book_theme"
html_theme_options = {
    "home_page_in_toc": True,
    "navbar_persistent": [],
    "use_download_button": False,  # it offers a page's source, and not the student's copy
    "use_fullscreen_button": False,
}
html_static_path = ["static"]
html_css_files = ["book.css", "front.css"]
html_js_files = [(name, {"defer": "defer"}) for name in ("fit.js", "links.js", "zoom.js")]
html_show_copyright = html_copy_source = html_use_index = False
