apiVersion: v1
kind: Service
metadata: {{- include "sallyport.metadata" . | nindent 2 }}
spec:
  ipFamilies: [IPv4]
  selector: {{- include "sallyport.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: 3128, targetPort: proxy}
    - {name: admin, port: 9465, targetPort: admin}
    - {name: metrics, port: 9464, targetPort: metrics}
