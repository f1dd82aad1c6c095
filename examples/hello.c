/* Sends a message to another host, which sends it back.
 *
 *     node-b$ braid-example listen 7000
 *     node-a$ braid-example node-b 7000 "hello"
 *     hello
 *
 * The listener serves one stream and exits. Build with: cc hello.c $(pkg-config --cflags --libs braid)
 */
#include <braid/braid.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int succeeded) {
    if (succeeded) return;
    fprintf(stderr, "braid-example: %s\n", braid_last_error());
    exit(1);
}

static void echo_one_stream(uint16_t service) {
    braid_socket* listener = braid_listen(service, NULL);
    check(listener != NULL);
    braid_socket* stream = braid_accept(listener, 0);
    check(stream != NULL);
    braid_close(listener);

    char buffer[4096];
    ssize_t size;
    while ((size = braid_recv(stream, buffer, sizeof buffer, 0)) > 0) {
        check(braid_send(stream, buffer, (size_t)size, 0) == size);
    }
    check(size == 0);
    braid_close(stream);
}

static void send_and_print_reply(const char* host, uint16_t service, const char* message) {
    braid_socket* stream = braid_connect(host, service, NULL);
    check(stream != NULL);
    check(braid_send(stream, message, strlen(message), 0) == (ssize_t)strlen(message));
    check(braid_shutdown(stream) == 0);

    char buffer[4096];
    ssize_t size;
    while ((size = braid_recv(stream, buffer, sizeof buffer, 0)) > 0) fwrite(buffer, 1, (size_t)size, stdout);
    check(size == 0);
    putchar('\n');
    braid_close(stream);
}

int main(int argc, char** argv) {
    const long service = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    const int valid_service = service > 0 && service <= UINT16_MAX;
    if (valid_service && argc == 3 && strcmp(argv[1], "listen") == 0) {
        echo_one_stream((uint16_t)service);
    } else if (valid_service && argc == 4) {
        send_and_print_reply(argv[1], (uint16_t)service, argv[3]);
    } else {
        fputs("usage: braid-example listen SERVICE\n       braid-example HOST SERVICE MESSAGE\n", stderr);
        return 2;
    }
    return 0;
}
