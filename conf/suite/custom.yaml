# @package _global_
# It defines no curves: set input=, and models= or +curves.NAME=.
name: custom
