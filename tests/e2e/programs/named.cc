// A chain of C++ names.
#include "burn.h"

namespace shop
{
template <typename T> struct Cart {
    OWN_FRAME void total(T ms)
    {
        burn_ms(ms);
    }
    __attribute__((always_inline)) void check_out(T ms)
    {
        total(ms);
    }
};
} // namespace shop

int main(int argc, char **argv)
{
    shop::Cart<long>().check_out(number_argument(argc, argv, 1, 100));
}
