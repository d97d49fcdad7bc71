/* Arithmetic with GMP, whose inner loops are assembly without CFI. */
#include <gmp.h>

#include "../spin.h"

static mpz_t a, b, result;

#define OPERATION(name, ...)                      \
    SEPARATE void name(void)                      \
    {                                             \
        FOR_CPU_US(15000)                         \
            for (int turn = 0; turn < 20; turn++) \
                __VA_ARGS__;                      \
    }

OPERATION(square, mpz_mul(result, a, a))
OPERATION(multiply, mpz_mul(result, a, b))
OPERATION(divide, mpz_tdiv_q(result, a, b))
OPERATION(common_divisor, mpz_gcd(result, a, b))
OPERATION(power, mpz_powm_ui(result, a, 65537, b))

int main(void)
{
    mpz_inits(a, b, result, NULL);
    /* Each size, and each remainder by four, takes another way through the tables. */
    static const int limbs[] = {3, 13, 14, 15, 16, 150};
    for (size_t i = 0; i < sizeof(limbs) / sizeof(*limbs); i++) {
        mpz_ui_pow_ui(a, 3, limbs[i] * 40UL);
        mpz_ui_pow_ui(b, 7, limbs[i] * 15UL);
        square();
        multiply();
        divide();
        common_divisor();
        power();
    }
    return 0;
}
