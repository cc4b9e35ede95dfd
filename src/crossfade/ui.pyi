# Tells mypy that in a checkout this package is the root folder ui/. It is left out of the wheel.
from ui import mount_page as mount_page
