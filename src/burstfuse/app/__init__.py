"""The local app: a server for one user, and the page in `static` that talks to it. It has no image logic."""
