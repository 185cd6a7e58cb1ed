"""The four back ends, and all that it takes to build, reach and test a board."""
