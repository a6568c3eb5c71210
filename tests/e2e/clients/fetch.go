// fetch URL...: posts to each URL with the token, and prints a line for each reply.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

func post(url string) (string, error) {
	request, err := http.NewRequest("POST", url, strings.NewReader(`"hello"`))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("API_KEY"))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reason := reply.Header.Get("Sallyport-Reason"); reason != "" {
		body = []byte(reason)
	}
	return fmt.Sprintf("%d %s", reply.StatusCode, body), err
}

func main() {
	for _, url := range os.Args[1:] {
		if line, err := post(url); err != nil {
			fmt.Println("failed", err)
		} else {
			fmt.Println(line)
		}
	}
}
