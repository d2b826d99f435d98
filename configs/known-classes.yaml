# wavelet-em with the classes given, in the image's own units:
#   segtool wavelet-em samples/phantom.tif -c configs/known-classes.yaml
classes:
  - {name: left, mean: 1, std: 0.5}
  - {name: right, mean: 2, std: 0.5}
  - {name: disc, mean: 3, std: 0.5}
  - {name: bar, mean: 4, std: 0.5}
