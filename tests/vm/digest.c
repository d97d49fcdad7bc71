/* digest ALGORITHM MS: has the kernel hash zeros for so long. */
#include <sys/socket.h>
#include <unistd.h>

#include <linux/if_alg.h>

#include "workloads/spin.h"

int main(int argc, char **argv)
{
    static char zeros[1 << 16];
    struct sockaddr_alg address = {.salg_family = AF_ALG, .salg_type = "hash"};
    if (argc != 3)
        return 2;
    snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", argv[1]);
    int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);
    if (algorithm < 0 || bind(algorithm, (struct sockaddr *)&address, sizeof(address)) < 0) {
        perror(argv[1]);
        return 1;
    }
    int hash = accept(algorithm, NULL, NULL);
    for (long end = cpu_us() + number_argument(argc, argv, 2, 0) * 1000; cpu_us() < end;) {
        if (write(hash, zeros, sizeof(zeros)) < 0) {
            perror("write");
            return 1;
        }
    }
    return 0;
}
