"""Line diffs and three-way merges, for plain files and notebooks."""
