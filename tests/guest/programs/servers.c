/* servers KEY_AND_CERTIFICATE: starts on loopback, in the background, a DNS server that knows every
 * name as 127.0.0.1, and HTTP and HTTPS servers that keep a POST to /NAME in the file NAME. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/random.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int bind_loopback(int type, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, type, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        (type == SOCK_STREAM && listen(fd, 8) != 0))
        err(1, "port %d", port);
    return fd;
}

static void serve_names(int fd)
{
    static const uint8_t answer[] = {0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1};
    for (;;) {
        uint8_t message[512];
        struct sockaddr_in peer;
        socklen_t peer_size = sizeof peer;
        ssize_t size = recvfrom(fd, message, sizeof message - sizeof answer, 0,
                                (struct sockaddr *)&peer, &peer_size);
        if (size < 16)
            continue;
        message[2] = 0x85;                   /* an authoritative reply */
        message[7] = message[size - 3] == 1; /* one answer, if the question is for IPv4 */
        memcpy(message + size, answer, sizeof answer);
        sendto(fd, message, (size_t)size + message[7] * sizeof answer, 0, (struct sockaddr *)&peer,
               peer_size);
    }
}

static void keep_post(BIO *stream)
{
    char line[1024];
    char name[64];
    long size = 0;
    if (BIO_gets(stream, line, sizeof line) <= 0 || sscanf(line, "POST /%63[a-z.]", name) != 1)
        return;
    while (BIO_gets(stream, line, sizeof line) > 2)
        if (strncmp(line, "Content-Length:", 15) == 0)
            size = strtol(line + 15, NULL, 10);
    FILE *file = fopen(name, "w");
    if (!file)
        err(1, "%s", name);
    for (char byte; size > 0 && BIO_read(stream, &byte, 1) == 1; size--)
        fputc(byte, file);
    fclose(file);
    BIO_puts(stream, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    (void)BIO_flush(stream);
}

static void serve_posts(int fd, const char *pem)
{
    SSL_CTX *tls = pem ? SSL_CTX_new(TLS_server_method()) : NULL;
    if (pem && (!SSL_CTX_use_certificate_chain_file(tls, pem) ||
                !SSL_CTX_use_PrivateKey_file(tls, pem, SSL_FILETYPE_PEM)))
        errx(1, "cannot use %s", pem);
    for (;;) {
        BIO *stream = BIO_new_socket(accept(fd, NULL, NULL), BIO_CLOSE);
        if (tls)
            stream = BIO_push(BIO_new_ssl(tls, 0), stream);
        stream = BIO_push(BIO_new(BIO_f_buffer()), stream);
        keep_post(stream);
        BIO_free_all(stream);
    }
}

/* An idle guest gathers none, and OpenSSL waits for it. */
static void pretend_entropy(void)
{
    struct {
        int bits, size;
        char bytes[512];
    } gift = {4096, 512, ""};
    if (ioctl(open("/dev/random", O_WRONLY), RNDADDENTROPY, &gift) != 0)
        err(1, "/dev/random");
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: servers KEY_AND_CERTIFICATE");
    pretend_entropy();
    signal(SIGPIPE, SIG_IGN);
    int dns = bind_loopback(SOCK_DGRAM, 53);
    int http = bind_loopback(SOCK_STREAM, 80);
    int https = bind_loopback(SOCK_STREAM, 443);
    if (fork() == 0)
        serve_names(dns);
    if (fork() == 0)
        serve_posts(http, NULL);
    if (fork() == 0)
        serve_posts(https, argv[1]);
    return 0;
}
