# The gateway of compose.yaml. It listens only on the sandboxes' network.
version: 1
state_dir: /var/lib/sallyport
policies: [policies/]
listen:
  proxy: 172.30.99.2:3128
  dns: 172.30.99.2:53
  metrics: 127.0.0.1:9464
