"""Multi-view methods on plain arrays, each in its own module.

Data is always `views`, a list of K arrays of shape (n, d_v), with `available`, an (n, K) boolean
mask. The values of a view are never read in the rows that lack it. Section numbers refer to
Venkatesan's thesis on inter-view relationships (2022).
"""
