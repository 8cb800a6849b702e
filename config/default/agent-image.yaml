# Lets an overlay's `images` reach ROTA_AGENT_IMAGE too.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
