# A bundled name, or a path from the working folder.
dataset:
