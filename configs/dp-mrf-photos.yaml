# More regions than the default, and four chains for a convergence check:
#   segtool dp-mrf samples/coffee.png -c configs/dp-mrf-photos.yaml
sites: superpixels
detail: 1.5
chains: 4
