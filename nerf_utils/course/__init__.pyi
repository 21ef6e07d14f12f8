from .checking import check as check
from .lessons import solution as solution
from .plots import show_images as show_images
from .plots import show_table as show_table
from .plots import use_style as use_style
