/* The native method of shop/Points.java, which calls back into it. */
#include <jni.h>

__attribute__((noinline)) static jint call_back(JNIEnv *jni, jobject points, jint depth)
{
    static jmethodID method;
    if (!method)
        method = (*jni)->GetMethodID(jni, (*jni)->GetObjectClass(jni, points), "goOn", "(I)I");
    return (*jni)->CallIntMethod(jni, points, method, depth) + 1;
}

JNIEXPORT jint JNICALL Java_shop_Points_byNativeCode(JNIEnv *jni, jobject points, jint depth)
{
    return call_back(jni, points, depth) + 1;
}
