"""How Problems, Solutions and checks appear in a notebook. It needs no extra."""
