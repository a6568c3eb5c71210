apiVersion: v2
name: sallyport
description: A default-deny egress proxy and secret-injection gateway, as the only way out for sandbox pods
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
