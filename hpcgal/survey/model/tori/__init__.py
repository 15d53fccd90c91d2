"""Line-of-sight integrals and visibilities of a library of tori (McMillan & Binney 2013, section 3.2)."""
