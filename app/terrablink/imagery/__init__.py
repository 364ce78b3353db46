"""Files to dated, masked, aligned pixels on one grid."""
