"""Is my encoder still unmodified inside that application?"""
