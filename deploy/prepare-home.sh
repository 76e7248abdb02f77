# Without this file, Ray's head asks the cloud metadata addresses who hosts it. The image has one,
# but a volume mounted on the home folder hides it, so every bash in the container runs this first.
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' >~/ray_bootstrap_config.yaml
