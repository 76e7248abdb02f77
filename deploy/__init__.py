"""The Ray Serve application: settings, builder and the two deployments."""
