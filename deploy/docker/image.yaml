# The image's own configuration. Mount policies on /etc/sallyport/policies, or another file on this one.
version: 1
state_dir: /var/lib/sallyport
policies: [/etc/sallyport/policies]
listen:
  proxy: 0.0.0.0:3128
  metrics: 127.0.0.1:9464
