# Each subfolder is a category, and all categories share the classes:
#   segtool hdp samples/collection -c configs/hdp-categories.yaml
groups: folder
