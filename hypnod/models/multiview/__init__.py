"""Multi-view methods on plain arrays, one a file.

Data is always `views`, a list of K arrays of shape (n, d_v), with `available`, an (n, K) boolean
mask. What a view holds in a row that lacks it is never read. Section numbers refer to
Venkatesan's thesis on inter-view relationships (2022).
"""
